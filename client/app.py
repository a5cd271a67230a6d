"""A site as a Flower ClientApp. Every engine runs this same app."""

import logging
from collections.abc import Callable
from typing import cast

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from wardround.client.site import Site
from wardround.common.protocol.messages import RECORD


def make_client_app(find_site: Callable[[Context], Site]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def answer(message: Message, context: Context) -> Message:
        try:
            asked = message.content.config_records[RECORD]
            steps, parts = (cast(list[bytes], asked[name]) for name in ("steps", "parts"))
            reply = find_site(context).respond(cast(bytes, asked["request"]), steps, parts)
        except Exception as error:
            # The gate did not get to speak. Flower forwards an exception's text, so send only its type.
            logging.getLogger("wardround").exception("The site could not answer.")
            raise RuntimeError(
                f"The site could not start or keep its log ({type(error).__name__})."
            ) from None
        return Message(RecordDict({RECORD: ConfigRecord({"reply": reply})}), reply_to=message)

    return app

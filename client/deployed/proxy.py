"""The hospital's outbound proxy, from the usual variables or else from the settings of Windows or macOS."""

import urllib.request

import httpx

from wardround.common.errors import InputError


def proxy_for(address: str) -> httpx.URL | None:
    proxies = urllib.request.getproxies()
    text = proxies.get("https") or proxies.get("all")
    if not text or urllib.request.proxy_bypass(address):
        return None
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    # The text is not quoted, since it may hold a password.
    if url.scheme not in ("http", "https") or not url.host or url.raw_path != b"/" or url.fragment:
        raise InputError(
            "The proxy in HTTPS_PROXY or ALL_PROXY cannot be used. Write it as http://HOST:PORT, or as "
            "http://USER:PASSWORD@HOST:PORT. In a password, write # as %23, / as %2F and ? as %3F. "
            "SOCKS is not supported."
        )
    return url


def without_password(proxy: httpx.URL) -> str:
    return proxy.netloc.decode()

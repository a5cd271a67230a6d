"""What both sides use: the study, the messages, mergeable statistics and the model families."""

"""The three rounds of pooled evaluation, as sites answer them. docs/methods.md explains them."""

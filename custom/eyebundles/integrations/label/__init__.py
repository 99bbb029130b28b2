"""MONAI Label: our own app, and what its stock `monaibundle` app needs. `app`, `server` and `__main__` need Label."""

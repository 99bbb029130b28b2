"""MONAI Label: our own app, and what its stock `monaibundle` app needs. Only `app` and `server` import Label."""

"""The web portal and its JSON API. `app.create_app` puts them together."""

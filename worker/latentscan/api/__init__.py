"""The HTTP API: a thin, stateless front on the client and the service layer. `app.create_app` puts it together."""

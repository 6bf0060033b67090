"""An OpenID Connect provider on loopback. It shares no protocol code with the client, and can be made to misbehave."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from flask import Flask, redirect, request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

CLIENT = ("vigil", "client-secret")


@contextmanager
def identity_provider(callback):
    """Gives the issuer. To log in, post `claims` (JSON) to the address that vigil redirects to.

    They go into the ID token over the provider's own. With `forged`, a key that it does not publish signs the token.
    `userinfo` holds the claims that only that endpoint gives, or the status with which it fails.
    """
    app, codes, profiles = Flask(__name__), {}, {}
    key, other_key = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in range(2))
    server = make_server("127.0.0.1", 0, app)
    issuer = f"http://127.0.0.1:{server.server_port}"

    @app.get("/.well-known/openid-configuration")
    def discovery():
        paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys", "issuer": ""}
        return {name: issuer + path for name, path in (paths | {"userinfo_endpoint": "/userinfo"}).items()}

    @app.get("/keys")
    def keys():
        return {"keys": [key.as_dict(private=False)]}

    @app.post("/authorize")
    def authorize():
        asked = request.args
        required = {
            "response_type": "code",
            "client_id": CLIENT[0],
            "redirect_uri": callback,
            "code_challenge_method": "S256",
        }
        if any(asked[name] != value for name, value in required.items()) or "openid" not in asked["scope"].split():
            return {"error": "invalid_request"}, 400
        now = int(time.time())
        claims = {"iss": issuer, "aud": CLIENT[0], "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        claims["auth_time"] = now if asked.get("prompt") == "login" else now - 3600
        claims |= json.loads(request.form["claims"])
        told = claims.pop("userinfo", {})
        profiles[access := secrets.token_urlsafe()] = (
            ({}, told) if isinstance(told, int) else {"sub": claims["sub"]} | told
        )
        signed = jwt.encode({"alg": "RS256", "kid": "one"}, claims, other_key if claims.get("forged") else key)
        codes[code := secrets.token_urlsafe()] = (asked["code_challenge"], signed, access)
        return redirect(f"{callback}?{urlencode({'code': code, 'state': asked['state']})}")

    @app.post("/token")
    def token():
        if not request.authorization or (request.authorization.username, request.authorization.password) != CLIENT:
            return {"error": "invalid_client"}, 401
        challenge, signed, access = codes.pop(request.form["code"], (None, None, None))
        proof = base64.urlsafe_b64encode(hashlib.sha256(request.form["code_verifier"].encode()).digest())
        if proof.decode().rstrip("=") != challenge or request.form["redirect_uri"] != callback:
            return {"error": "invalid_grant"}, 400
        return {"access_token": access, "token_type": "Bearer", "id_token": signed}

    @app.get("/userinfo")
    def userinfo():
        return profiles.get(request.headers.get("Authorization", "").removeprefix("Bearer "), ({}, 401))

    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield issuer
    finally:
        server.shutdown()
        thread.join()

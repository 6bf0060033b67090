"""Single sign-on against a provider that others wrote: the npm package `oidc-provider`, on loopback.

As the standard has it, the name and the groups are not in its ID tokens, but at its userinfo endpoint.
"""

import json
import re
import subprocess

import httpx2
import pytest

from tests.support.portal import PASSWORD, empty_site, stranger, submit
from tests.support.processes import free_port, program, server
from vigil.accounts import Permission, confirm_identity
from vigil.accounts.confirmation import confirm_as_operator
from vigil.portal.app import create_app

pytestmark = pytest.mark.acceptance

PACKAGE = "oidc-provider@9.16.1"
PORTAL = "http://localhost"
PROVIDER = """
import Provider from "oidc-provider";

const [port, callback] = process.argv.slice(2);
new Provider(`http://127.0.0.1:${port}`, {
  clients: [{client_id: "vigil", client_secret: "client-secret", redirect_uris: [callback]}],
  pkce: {required: () => true},
  claims: {openid: ["sub"], profile: ["name", "preferred_username", "groups"]},
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({sub, name: "The officer", preferred_username: "qa", groups: ["quality"]}),
  }),
}).listen(port, "127.0.0.1");
"""


@pytest.fixture
def issuer(tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"private": True}))
    (tmp_path / "provider.mjs").write_text(PROVIDER)
    subprocess.run([program("npm"), "install", "--ignore-scripts", "--no-audit", PACKAGE], cwd=tmp_path, check=True)
    port = free_port()
    command = [program("node"), "provider.mjs", str(port), f"{PORTAL}/login/oidc/callback"]
    with server(command, port, tmp_path / "provider.log", cwd=tmp_path):
        yield f"http://127.0.0.1:{port}"


def through(provider, away):
    """Fills in the provider's forms. Gives the way back to the portal, and which forms were shown."""
    answer, shown = away, []
    while not answer.headers.get("location", "").startswith(PORTAL):
        if answer.is_redirect:
            answer = provider.get(answer.headers["location"])
        else:
            shown.append(re.search(r'name="prompt" value="(\w+)"', answer.raise_for_status().text)[1])
            answer = provider.post(answer.url, data={"prompt": shown[-1], "login": "4711", "password": "any"})
    return answer.headers["location"], shown


def test_an_officer_logs_in_and_sets_a_signing_password_after_logging_in_again(issuer, tmp_path):
    registered = {"oidc_issuer": issuer, "oidc_client_id": "vigil", "oidc_client_secret": "client-secret"}
    installation = empty_site(tmp_path, public_url=PORTAL, oidc_roles="quality=officer", **registered)
    browser = stranger(create_app(installation))
    with httpx2.Client(base_url=issuer, trust_env=False) as provider:
        back, _ = through(provider, browser.get("/login/oidc?next=/account"))
        assert "Set your signing password" in browser.get(back, follow_redirects=True).text
        assert through(provider, browser.get("/login/oidc"))[1] == []
        back, shown = through(provider, browser.get("/account/signing-password"))
    assert shown == ["login"]
    submit(browser, browser.get(back).headers["location"], password=PASSWORD, again=PASSWORD)

    confirm_as_operator(installation, "qa", by="root")
    assert (
        confirm_identity(installation, "qa", PASSWORD, needs=Permission.SIGN, purpose="signing").name == "The officer"
    )

"""The keys of a plan that the first page of a draft does not ask for."""

import yaml

from tests.support.drafts import begun, save
from tests.support.portal import empty_site, logged_in
from vigil.portal.app import create_app


def test_the_form_can_ask_for_a_signature_and_describe_the_device(tmp_path):
    lead = logged_in(create_app(empty_site(tmp_path)), "officer")
    draft = begun(lead, "ward")
    save(lead, f"{draft}/model", {"release.signature": "true", "device.inputs": "Vital signs"})
    plan = yaml.load(lead.get(f"{draft}/plan.yaml").text, yaml.BaseLoader)
    assert (plan["release"], plan["device"]) == ({"signature": "true"}, {"inputs": "Vital signs"})

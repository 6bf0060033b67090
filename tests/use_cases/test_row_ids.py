"""A test table's row ids are not watched for drift, since new rows have new ones."""

import pytest

from flows.production_data.layout import Layout
from tests.support.subgroups import patients, plan_for


@pytest.mark.parametrize(
    ("name", "values", "watched"),
    [
        ("encounter_id", lambda rows: rows.index * 37 % 1009, False),
        ("row", lambda rows: rows.index + 1, False),
        ("accession", lambda rows: "A" + rows.index.astype(str), False),
        ("platelets", lambda rows: rows.index * 37 % 1009, True),
    ],
)
def test_only_measurements_are_features_in_use(world, name, values, watched):
    table = patients({"north": (100, 100)}).assign(**{name: values})
    monitoring = {"criteria": [{"metric": "field.drift", "at_most": 0.25}]}
    world.approve(plan_for(world, table, features=None) | {"monitoring": monitoring})
    features = Layout.of(world.installation, world.installation.history("mortality").approvals[-1]).features
    assert ("lactate" in features, "case_id" in features, name in features) == (True, False, watched)

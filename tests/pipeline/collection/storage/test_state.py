"""The typed settings, against the JSON that earlier releases stored."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from pictier.pipeline.collection.storage.state import State

FIXTURES = Path(__file__).parents[3] / "fixtures"


def stored_state(collection):
    uri = (FIXTURES / collection / "catalogue.sqlite").as_uri()
    with closing(sqlite3.connect(f"{uri}?immutable=1", uri=True)) as database:
        return database.execute("SELECT json FROM state").fetchone()[0]


def holds_all_of(written, stored):
    if not isinstance(stored, dict):
        return written == stored
    return all(key in written and holds_all_of(written[key], value) for key, value in stored.items())


def test_every_stored_key_is_written_back_with_its_value():
    for collection in ("format-2/fisher", "format-2/semantic", "format-3/saved"):
        text = stored_state(collection)
        stored = json.loads(text)
        stored["settings"]["index"]["classifier_arguments"] = stored["settings"].pop("classifier")
        assert holds_all_of(json.loads(State.loads(text).dumps()), stored)


def test_keys_that_an_older_collection_lacks_get_defaults():
    stored = json.loads(stored_state("format-2/fisher"))
    del stored["settings"]["classifier"], stored["settings"]["index"]["blend"], stored["recipe"]["stand_in"]
    state = State.loads(json.dumps(stored))
    assert state.settings.columns == (None, None) and state.settings.index.blend == 0
    assert state.settings.index.classifier_arguments == {} and state.recipe.stand_in is None


def test_the_first_release_names_manhattan_distance_only_in_the_engines_arguments():
    stored = json.loads(stored_state("format-2/fisher"))
    del stored["settings"]["index"]["l1"]
    assert not State.loads(json.dumps(stored)).settings.index.l1
    stored["settings"]["index"] |= {"engine": "slim", "engine_arguments": {"metric": "l1"}}
    assert State.loads(json.dumps(stored)).settings.index.l1

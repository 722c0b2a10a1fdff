"""One group's model, in the form in which it travels, is held by the thousand, and is saved."""

import json
from typing import Any, NamedTuple

from sparkgb.core.base.packing import Arrays, by_prefix, from_text, to_text, with_prefix
from sparkgb.core.model.booster import Booster
from sparkgb.ml.by_group.packed import pack_booster, unpack_booster
from sparkgb.ml.model import TreeModel


class Member(NamedTuple):
    booster: Arrays
    facts: str  # JSON: the "state" of a saved model, and its "defaultParamMap", with what the fit chose

    @staticmethod
    def of(model: TreeModel) -> "Member":
        state, booster = model._saved_state()
        assert booster is not None
        facts = {"state": state, "defaultParamMap": model._saved_params()["defaultParamMap"]}
        return Member(pack_booster(booster), json.dumps(facts))

    def model(self, kind: type[TreeModel], uid: str) -> TreeModel:
        """With none of its Params set, since all groups have those in common."""
        facts = json.loads(self.facts)
        model = kind._from_saved(facts["state"], unpack_booster(self.booster))
        return model._resetUid(uid)._restore_params(facts["defaultParamMap"], {})

    def to_arrays(self) -> Arrays:
        return {"facts": from_text(self.facts), **with_prefix("booster", self.booster)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Member":
        return Member(by_prefix(arrays)["booster"], to_text(arrays["facts"]))

    def to_document(self) -> dict[str, Any]:
        return json.loads(self.facts) | {"booster": unpack_booster(self.booster).to_json()}

    @staticmethod
    def from_document(document: dict[str, Any]) -> "Member":
        facts = {name: dict(document[name]) for name in ("state", "defaultParamMap")}
        return Member(pack_booster(Booster.from_json(document["booster"])), json.dumps(facts))

"""Reads the flags of tests/it/ofrep.rs through OpenFeature, and prints one decision's id."""

import sys

from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

api.set_provider_and_wait(OFREPProvider(sys.argv[1]))
flags = api.get_client()
ann = EvaluationContext("ann", {"plan": "gold", "visits": 3})

assert flags.get_string_value("text", "", ann) == "10"
assert flags.get_boolean_value("switch", False) is True
assert flags.get_integer_value("count", 0, ann) == 3
assert flags.get_float_value("price", 0.0, ann) == 10.0
assert flags.get_object_value("layout", {}, ann) == {"columns": 2}
assert flags.get_string_details("absent", "", ann).error_code == ErrorCode.FLAG_NOT_FOUND

details = flags.get_string_details("name", "", ann)
assert (details.value, details.variant, details.reason) == ("blue", "blue", "SPLIT")
print(details.flag_metadata["decisionId"])

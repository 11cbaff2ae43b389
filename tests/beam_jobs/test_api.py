import inspect

import beam_jobs
from beam_jobs.options.flags import FLAGS


def test_every_flag_is_a_keyword_that_help_shows():
    *keywords, rest = inspect.signature(beam_jobs.build_dataset).parameters.values()
    assert [each.name for each in keywords] == list(FLAGS) and rest.kind == rest.VAR_KEYWORD

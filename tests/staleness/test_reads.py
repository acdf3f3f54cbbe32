"""What a computation is seen to read, and what is none of its business."""

import pytest

from staleness.cases import reads
from staleness.runner import check_change_that_matters, check_harmless_change, fronts_of


@pytest.mark.parametrize("name", reads.CASES)
def test_a_changed_input_gives_the_new_values(project, name):
    check_change_that_matters(project, reads.CASES[name], fronts_of(reads.CASES[name])[0])


@pytest.mark.parametrize("name", reads.HARMLESS)
def test_what_is_no_input_computes_nothing(project, name):
    check_harmless_change(project, reads.HARMLESS[name], fronts_of(reads.HARMLESS[name])[0], allowed_calls=0)


def test_more_files_than_a_trace_can_name_count_by_their_folder(project):
    case = """
        --- train.py
        import phonocache
        @phonocache.connect().memoize("$name")
        def total(count):
            print("computing")
            return sum(len(open(f"clips/{number:0250}").read()) for number in range(count))
        values = [total(4200)]
        --- prepare.py
        import os
        os.makedirs("clips", exist_ok=True)
        for number in <<range(4200) => [77]>>:
            with open(f"clips/{number:0250}", "w") as file:
                file.write("<<a => ab>>")
    """
    assert project.write(case).run().values == [4200]
    assert project.run().calls == 0
    assert project.write(case, changed=True).run().values == [4201]


def test_calls_in_a_pool_of_threads_keep_their_inputs_apart(project):
    case = """
        --- train.py
        import concurrent.futures, os, time
        import phonocache
        @phonocache.connect().memoize("$name", allow_random=True)
        def label(key):
            print("computing")
            time.sleep(0.02)
            return open(key + os.extsep + "lab").read()
        values = [label("0"), *concurrent.futures.ThreadPoolExecutor(4).map(label, "1234567")]
        --- prepare.py
        for key in <<"01234567" => "2">>:
            with open(key + ".lab", "w") as file:
                file.write("<<a => b>>")
    """
    project.write(case).run()
    second = project.write(case, changed=True).run()
    assert ("".join(second.values), second.calls) == ("aabaaaaa", 1)

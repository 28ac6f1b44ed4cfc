"""Runs the C++ unit tests as one case among the others."""

import subprocess


def test_the_unit_tests_pass(machine):
    subprocess.run([machine.build / "tests" / "unit_tests", "--gtest_brief=1"], check=True)

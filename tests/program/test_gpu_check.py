"""The GPU's check without a GPU: its commands on the CPU, and its verdict on stand-ins."""

import os
import subprocess

import pytest
from conftest import BUILD, ROOT

PASSES = "echo '[       OK ] Gemms.Work/cuda'"


def gpu_check(tmp_path, *words, env=None):
    return subprocess.run(
        [ROOT / "scripts/gpu-check", *words],
        cwd=tmp_path,
        env={"OMPI_MCA_pml": "ob1", **os.environ, **(env or {})},
        capture_output=True,
        text=True,
    )


def on_stand_ins(tmp_path, *words, **programs):
    programs = {"mpirun": 'shift 4; exec "$@"', "nvidia-smi": "echo GPU 0"} | programs
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    return gpu_check(tmp_path, *words, tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})


@pytest.mark.parametrize("suite", ["sweep", "train"])
def test_its_command_lines_work(tmp_path, suite):
    run = gpu_check(tmp_path, "--rehearse", "--suite", suite, BUILD)
    assert run.returncode == 0, run.stdout
    assert len(list(tmp_path.glob(f"results/gpu-check/{suite}-*.json"))) >= 5


@pytest.mark.parametrize(
    ("tests", "code"),
    [
        (PASSES, 0),
        (PASSES + r"; printf 'a.cpp:1: Skipped\nthis GPU has no FP8\n'", 0),
        (PASSES + r"; printf 'a.cpp:1: Skipped\nthis build has no cuDNN\n'", 1),
        (PASSES + "; exit 1", 1),
        ("true", 1),
    ],
)
def test_only_a_gpu_without_fp8_excuses_a_test_that_did_not_pass(tmp_path, tests, code):
    run = on_stand_ins(tmp_path, ringside_tests=tests)
    assert run.returncode == code, run.stdout


@pytest.mark.parametrize(
    ("burn", "code"),
    [
        ("echo 'FAIL slow_gemm: rank 0 on a'; exit 1", 0),
        ("echo 'FAIL slow_gemm: rank 1 on a'; exit 1", 1),
        ("echo 'FAIL slow_gemm: rank 0 on a'; exit 3", 1),
    ],
)
def test_a_drill_must_fail_and_name_its_fault(tmp_path, burn, code):
    run = on_stand_ins(tmp_path, "--commands", "--suite", "burn-slow-rank", ringside=burn)
    assert run.returncode == code, run.stdout


@pytest.mark.parametrize(("capability", "ran"), [("8.0", False), ("9.0", True), ("10.0", True)])
def test_fp8_is_trained_only_on_gpus_that_have_it(tmp_path, capability, ran):
    programs = {"nvidia-smi": f"echo {capability}", "ringside": "echo Loss:"}
    run = on_stand_ins(tmp_path, "--commands", "--suite", "train-fp8", **programs)
    assert ("== train-fp8" in run.stdout) == ran


def test_a_report_of_the_sanitizer_fails_the_whole(tmp_path):
    programs = {"ringside_tests": PASSES, "compute-sanitizer": "exit 1"}
    run = on_stand_ins(tmp_path, "--all", "--suite", "Gemms", **programs)
    assert (run.returncode, "FAILED; 2 passed\nsanitize on 1" in run.stdout) == (1, True), run

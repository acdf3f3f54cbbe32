"""What `cmake --install` and a plain CMake build give."""

import os
import subprocess

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.slow


def sh(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("install")
    options = [f"-DCMAKE_INSTALL_PREFIX={root}/usr", "-DCMAKE_INSTALL_LIBDIR=lib", "-DCMAKE_BUILD_TYPE=None"]
    sh(
        "cmake",
        "-S",
        ROOT,
        "-B",
        root / "build",
        "-G",
        "Ninja",
        "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON",
        *options,
    )
    sh("cmake", "--build", root / "build")
    sh("cmake", "--install", root / "build")
    return root / "usr"


def test_the_units_are_installed_and_valid(prefix):
    units = [prefix / "lib/systemd/system" / name for name in ("phonocache.service", "phonocache.socket")]
    assert f"{prefix}/bin/phonocached" in units[0].read_text()
    assert "Type=notify" in units[0].read_text()
    sh("systemd-analyze", "verify", "--recursive-errors=no", *units)


@pytest.mark.parametrize("library", ["libphonocache.so", "libphonocache.a"])
def test_the_libraries_export_only_the_public_names(prefix, library):
    listing = sh("nm", "--defined-only", "-D" if library.endswith("so") else "-g", prefix / "lib" / library)
    names = {words[2] for words in map(str.split, listing.splitlines()) if len(words) == 3}
    assert "pc_get" in names
    assert {name for name in names if not name.startswith("pc_")} == set()


@pytest.mark.parametrize("how", ["pkg-config", "phonocache::phonocache", "phonocache::phonocache_static"])
def test_the_c_example_builds_and_runs(prefix, scratch, private_directory, how):
    source = ROOT / "examples/store.c"
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
    }
    if how == "pkg-config":
        flags = sh("pkg-config", "--cflags", "--libs", "phonocache", env=environment).split()
        sh(
            "cc",
            "-std=c11",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            source,
            "-o",
            scratch / "store",
            *flags,
        )
    else:
        (scratch / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.20)\nproject(store C)\nfind_package(phonocache REQUIRED)\n"
            f'add_executable(store "{source}")\ntarget_link_libraries(store {how})\n'
        )
        sh("cmake", "-S", scratch, "-B", scratch, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
        sh("cmake", "--build", scratch)
    environment["PHONOCACHE_DIR"] = str(private_directory)
    del environment["PHONOCACHE_SOCKET"]
    assert sh(scratch / "store", env=environment) == "3 IDs, the first is 12\n"


def test_a_missing_library_is_named_with_its_package(scratch):
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(scratch), "PKG_CONFIG_PATH": ""}
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", scratch], env=environment, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "apt-get install libuv1-dev liblmdb-dev" in done.stderr

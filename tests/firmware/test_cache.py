"""A firmware cache that is damaged, read-only or old."""

import errno
import os
import shutil
import time

import pytest

from tests.support.commands import EXAMPLE, cli
from tosa_deploy.firmware.cache import cache_folder, digest, is_cached, produce

DAY = 24 * 3600


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSA_DEPLOY_CACHE", str(tmp_path))
    return tmp_path / "firmware"


@pytest.fixture(scope="module")
def built_once(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOSA_DEPLOY_CACHE", str(tmp_path_factory.mktemp("cache")))
        cli("firmware", "build", "--device", "host", status=0)
        return cache_folder()


@pytest.fixture
def full_cache(built_once, cache):
    return shutil.copytree(built_once, cache)


def run_on_host(status=0):
    return cli("run", EXAMPLE, "--random", "2", "--device", "host", status=status)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
        lambda path: path.chmod(0o600),
    ],
    ids=["emptied", "altered", "not executable"],
)
def test_what_is_damaged_is_built_again(full_cache, damage):
    for pattern in ("host-*.elf", "td_main-*.o", "td_kernel_table-*.c"):
        [path] = full_cache.glob(pattern)
        damage(path)
    assert run_on_host().out == cli("run", EXAMPLE, "--random", "2", "--device", "sim").out
    assert all(is_cached(path) for path in full_cache.iterdir() if path.suffix in (".c", ".o", ".elf"))


def test_a_read_only_cache_serves_what_it_has(full_cache, monkeypatch):
    # Permissions would not stop root, who runs many CI jobs.
    def refuse(path, *arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    open_file = os.open
    monkeypatch.setattr(
        os,
        "open",
        lambda path, *rest, **more: (refuse if str(full_cache) in str(path) else open_file)(
            path, *rest, **more
        ),
    )
    monkeypatch.setattr(os, "utime", refuse)
    run_on_host()
    next(full_cache.glob("*.elf")).unlink()
    assert f"{full_cache}: Read-only file system; set TOSA_DEPLOY_CACHE" in run_on_host(status=3).err


def product(cache, name, days):
    cache.mkdir(exist_ok=True)
    path = produce(cache / f"{name}-{digest(name)}.o", lambda path: path.write_bytes(bytes(1000)))
    for file in cache.glob(f"{path.name}*"):
        os.utime(file, (time.time() - days * DAY,) * 2)
    return path


def names(cache):
    return {path.name.partition("-")[0] for path in cache.iterdir()} - {"last"}


def test_what_has_not_been_used_for_a_month_goes(cache):
    product(cache, "recent", 29)
    assert is_cached(product(cache, "used", 90))
    abandoned = cache / f"{product(cache, 'old', 31).name}.k3j2"
    abandoned.mkdir()
    (cache / "notes").touch()
    for path in (abandoned, cache / "notes"):
        os.utime(path, (0, 0))
    assert names(cache_folder()) == {"recent", "used", "notes"}


@pytest.mark.parametrize(("limit", "kept"), [(2500, {"b", "c"}), (0, {"c"})])
def test_over_the_limit_the_oldest_go_but_none_that_may_be_in_use(cache, monkeypatch, limit, kept):
    monkeypatch.setattr("tosa_deploy.firmware.cache.MAX_BYTES", limit)
    for name, days in {"a": 2, "b": 1, "c": 0}.items():
        product(cache, name, days)
    assert names(cache_folder()) == kept

"""Skips that say what to install. In CI a skip is a failure."""

import os
import shutil

import pytest


def need_program(name, package):
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(["/usr/sbin", "/sbin"]))
    if path is None:
        pytest.skip(f"{name} is missing: apt-get install {package}")
    return path


def need_manual(manual):
    if not manual.installed:
        pytest.skip(f"{manual.directory} is missing: apt-get install {manual.package}")
    return manual.directory

"""Reads the numbers of a page, of folded stacks and of a tree report, each by the path of names."""

import json

from pages import DATA


def page_data(text):
    """A page's data, with the `paths` of its frames and its other columns by their titles."""
    data = json.loads(DATA.search(text)[0])
    paths = [()]
    for name, parent in zip(data["names"][1:], data["parents"][1:], strict=True):
        paths.append((*paths[parent], name))
    return {**data, "paths": paths, "columns": {column["title"]: column for column in data["others"]}}


def by_path(data, values):
    """Leaves out the whole, and frames with no value or 0."""
    return {path: value for path, value in zip(data["paths"], values, strict=True) if path and value}


def folded(text):
    lines = [line.rpartition(" ") for line in text.splitlines()]
    return {tuple(stack.split(";")): float(value) for stack, _, value in lines}


def tree(text):
    """The words after each name of a tree report. A row that starts with |- belongs to the name above it."""
    rows, path = [], []
    for line in text.splitlines()[1:]:
        name, *words = line.replace("(no region)", "(no_region)").split()
        if name != "|-":
            path[(len(line) - len(line.lstrip())) // 2 :] = [name.replace("(no_", "(no ")]
        rows += [(tuple(path), words)] if words else []
    return rows

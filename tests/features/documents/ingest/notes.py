import json


def notes(world, *bodies, file="notes.jsonl", **fields):
    rows = [{"name": f"note {n}", "body": body, **fields} for n, body in enumerate(bodies, 1)]
    return write_rows(world.folder / file, rows)


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def ingest(world, file, *flags, by="ada"):
    return world.kg("ingest", file, "--as", by, *flags)


def stored(world, kind="entity_edge", field="fact"):
    """A field of every record that has landed, current or not."""
    world.ada.export(output=world.folder / "all.jsonl")
    return sorted(r[field] for r in rows_of(world.folder / "all.jsonl") if r["kind"] == kind)

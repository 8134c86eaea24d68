"""What a call costs the client, in llmcore and its peers. `docs/performance.md` has the method and the figures.

`__main__.py` takes the measurements in `suite.py`, each in a process of its own (`worker.py`) that runs one of the
`clients` against a loopback server (`server.py`, `wire.py`). `report.py` turns the figures into tables and a chart.
"""

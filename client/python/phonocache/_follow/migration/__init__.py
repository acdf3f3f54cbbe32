"""Keeps the records of releases 0.1.0 and 0.2.0 in service. They have no trace.

Release 0.2.0 kept what it knew in a private dataset, the ledger: an *entry* for each variant that a function had to
itself, and a *note* for each record that had read something or was a dataset's item. The ledger is only read here.

An old record starts as stale. On the miss, `Past.recall` gives its value back with a trace, if the entry and the note
vouch for it and a spot check has agreed. Where no record has inputs, the evidence gets one trace for them all instead.
Each step is one write of evidence or of a record, so a crash loses nothing.
"""

"""Adapters that feed other libraries' traffic to a Recorder.

Of a compressed body that the program reads raw, the first 64 MiB are recorded. If requests streams
from a stand-in such as vcrpy, sselog warns that it cannot see the body.
"""

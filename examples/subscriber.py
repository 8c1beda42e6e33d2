"""Prints impacts with nothing but pyzmq: python subscriber.py [tcp://127.0.0.1:5560]

It sees only what is published while it listens. impactd.daemon.client also fetches the rest.
"""

import json
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5560")
socket.subscribe("impact.")

while True:
    topic, body = socket.recv_multipart()
    impact = json.loads(body)
    print(impact["seq"], impact["status"], impact["x_mm"], impact["y_mm"], flush=True)

"""Binds a pod to the fullest node that fits. Usage: scheduler.py HOST:PORT POD_FILE"""
import sys
from pathlib import Path

import grpc
from muster.v1.placement_pb2 import BindRequest, PlaceRequest
from muster.v1.placement_pb2_grpc import PlacementServiceStub


def schedule(muster: PlacementServiceStub, manifest: str) -> str:
    for _ in range(20):
        answer = muster.Place(PlaceRequest(manifest=manifest, limit=0), timeout=10)
        if not answer.candidates:
            sys.exit(answer.message)
        node: str = min(answer.candidates, key=lambda it: int(it.scores["NodeResourcesFit"])).node
        try:
            muster.Bind(BindRequest(manifest=manifest, node=node), timeout=10)
            return node
        except grpc.RpcError as error:
            # Another caller may have taken the room between the two calls.
            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                raise
    sys.exit("other callers kept taking the room first")


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1]) as channel:
        print(schedule(PlacementServiceStub(channel), Path(sys.argv[2]).read_text()))

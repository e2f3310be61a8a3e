"""Real processes that form a gloo group on loopback, and run the functions that a test sends."""

import datetime
import multiprocessing
import os
import pickle
import traceback

PATIENCE_SECONDS = 120


class World:
    def __init__(self, size, folder, timeout=60):
        # The server imports PyTorch once, and has started no threads when it forks.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["keyfold.distributed", "torch._dynamo", "pytest"])
        self.size, self._pipes, self._processes = size, [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            arguments = (theirs, rank, size, folder / "store", timeout)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def run(self, function, *args, **kwargs):
        """Return `function(rank, size, ...)` of each rank; None for one that has died."""
        for pipe in self._pipes:
            pipe.send_bytes(pickle.dumps((function, args, kwargs)))
        answers = [_answer(pipe) for pipe in self._pipes]
        failures = [failure for failure, _ in answers if failure]
        assert not failures, "\n".join(failures)
        return [value for _, value in answers]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()


def _answer(pipe):
    if not pipe.poll(PATIENCE_SECONDS):
        return "a rank hangs", None
    try:
        return pickle.loads(pipe.recv_bytes())
    except EOFError:
        return None, None


def _serve(pipe, rank, size, store, timeout):
    import torch
    import torch.distributed as dist

    import keyfold as kf

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    kf.set_num_threads(1)
    patience = datetime.timedelta(seconds=timeout)
    dist.init_process_group("gloo", store.as_uri(), patience, size, rank)
    while True:
        function, args, kwargs = pickle.loads(pipe.recv_bytes())
        try:
            answer = None, function(rank, size, *args, **kwargs)
        except BaseException:
            answer = f"rank {rank}: {traceback.format_exc()}", None
        pipe.send_bytes(pickle.dumps(answer))

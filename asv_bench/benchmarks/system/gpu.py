"""4 GiB of float64 that is already on a GPU. These skip without CuPy and a CUDA device."""

import statistics

from asv_runner.benchmarks.mark import SkipNotImplemented

import chanford as cf

from ..conventions import COST, EXTRA_MIB, MIB, peer, tracks

VALUES = 1 << 29


def milliseconds(*calls, rounds=7):
    """The median time of each call between two device events. They take turns, after one untimed round."""
    cuda, times = peer("cupy").cuda, [[] for _ in calls]
    for _ in range(1 + rounds):
        for call, own in zip(calls, times, strict=True):
            start, stop = cuda.Event(), cuda.Event()
            start.record()
            call()
            stop.record()
            stop.synchronize()
            own.append(cuda.get_elapsed_time(start, stop))
    return [statistics.median(own[1:]) for own in times]


class OnDevice:
    params, param_names = ((8, 32, 128, 768),), ("columns",)

    def setup(self, columns):
        self.cupy = peer("cupy")
        if not self.cupy.cuda.is_available():
            raise SkipNotImplemented("there is no CUDA device")
        self.X = self.cupy.random.default_rng(0).standard_normal((VALUES // columns, columns))
        cf.cov(self.X)

    def time_cov(self, columns):
        cf.cov(self.X)

    @tracks("`cov` of 4 GiB on a GPU against `cupy.cov`")
    def track_against_cupy(self, columns):
        ours, theirs = milliseconds(
            lambda: cf.cov(self.X), lambda: self.cupy.cov(self.X, rowvar=False), rounds=3
        )
        return theirs / ours

    @tracks("`cov` of 4 GiB on a GPU against float64 `torch.cov`")
    def track_against_torch(self, columns):
        torch = peer("torch")
        if not torch.cuda.is_available():
            raise SkipNotImplemented("this PyTorch has no CUDA")
        tensor = torch.from_dlpack(self.X)
        ours, theirs = milliseconds(lambda: cf.cov(tensor), lambda: torch.cov(tensor.T))
        return theirs / ours

    @tracks("`cov` of 4 GiB on a GPU against copying half of it, or cuBLAS's rate if lower", "% of the limit")
    def track_share(self, columns):
        half, square = self.X[: len(self.X) // 2], self.X.ravel()[: 1 << 24].reshape(4096, 4096)
        ours, copying, multiplying = milliseconds(lambda: cf.cov(self.X), half.copy, lambda: square @ square)
        return 100 * max(copying, multiplying * VALUES * (columns + 1) / (2 * 4096**3)) / ours

    @tracks("`ols` of 4 GiB on a GPU, against our `cov`", unit=COST)
    def track_ols(self, columns):
        y = self.X.sum(axis=1) + self.X[:, 0] ** 2
        fit, plain = milliseconds(lambda: cf.ols(self.X, y), lambda: cf.cov(self.X))
        return fit / plain

    @tracks("Device memory for `cov` of 4 GiB on a GPU", unit=EXTRA_MIB)
    def track_memory(self, columns):
        pool = self.cupy.cuda.MemoryPool()  # it keeps every block, so its size bounds the peak
        with self.cupy.cuda.using_allocator(pool.malloc):
            cf.cov(self.X)
        return pool.total_bytes() / MIB

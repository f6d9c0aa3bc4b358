// Merging and reading the body of a state: an upper triangle row by row, and then its remainders.
// A thread has the entry (i, j) = (blockIdx.x, its place along the grid's y).

__device__ inline Pair add_to_pair(double high, double low, double term) {
    const Pair sum = two_sum(high, term);
    const double rest = low + sum.low, rounded = sum.high + rest;
    return {rounded, rest - (rounded - sum.high)};
}

// merged = first + second + factor outer(delta, delta), with the bits of `merge_scatter` in ../scatter.py.
// A body whose `size` has no room for remainders has none.
extern "C" __global__ void merge_bodies(const double* first, Row first_size, const double* second,
                                        Row second_size, Row width, double factor, const double* delta,
                                        double* merged) {
    const Row i = blockIdx.x, j = blockIdx.y * THREADS + threadIdx.x;
    if (j < i || j >= width) return;
    const Row high = entry_at(i, j, width), low = high + width * (width + 1) / 2;
    const double lows = (low < first_size ? first[low] : 0.0) + (low < second_size ? second[low] : 0.0);
    Pair sum = add_to_pair(first[high], lows, second[high]);
    sum = add_to_pair(sum.high, sum.low, factor * delta[i] * delta[j]);
    merged[high] = sum.high;
    merged[low] = sum.low;
}

// matrix = body / divisor, with both triangles.
extern "C" __global__ void read_body(const double* body, Row width, double divisor, double* matrix) {
    const Row i = blockIdx.x, j = blockIdx.y * THREADS + threadIdx.x;
    if (j < width) matrix[i * width + j] = body[entry_at(min(i, j), max(i, j), width)] / divisor;
}

// Householder's QR of Z = sqrt(w) (x - mean), in one reading of x.
//
// Each thread block keeps a triangle R of its own, and replaces it with that of [R; DEPTH more rows].
// Thread j holds column j of those rows in registers. least_squares.py defines DEPTH and MOST_COLUMNS.

constexpr double NEGLIGIBLE = 1e-290;  // a smaller sum of squares is underflowing noise

// I - tau v v', where v has `head` in row k of R and `tail` in the new rows.
struct alignas(16) Reflector {
    double tail[DEPTH], head, tau;
};

__device__ inline double dot(const double (&a)[DEPTH], const double (&b)[DEPTH]) {
    double sums[4] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; i++) sums[i % 4] = fma(a[i], b[i], sums[i % 4]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Make the reflector that clears z beneath the diagonal entry `top`, and return what that entry becomes.
__device__ inline double make_reflector(Reflector& v, double top, const double (&z)[DEPTH]) {
#pragma unroll
    for (int i = 0; i < DEPTH; i++) v.tail[i] = z[i];
    const double squares = dot(z, z), norm = copysign(sqrt(fma(top, top, squares)), top);
    v.head = top + norm;
    v.tau = squares < NEGLIGIBLE ? 0.0 : 0.5 / (0.5 * norm * v.head);  // the halves prevent overflow
    return squares < NEGLIGIBLE ? top : -norm;
}

__device__ inline double reflect(const Reflector& v, double top, double (&z)[DEPTH]) {
    const double step = -v.tau * fma(v.head, top, dot(v.tail, z));
#pragma unroll
    for (int i = 0; i < DEPTH; i++) z[i] = fma(step, v.tail[i], z[i]);
    return fma(step, v.head, top);
}

// factors[gridDim.x][width][width], zeros at first, become triangles whose R'R add up to Z'Z.
// `mean` is `width` values and then their remainders.
extern "C" __global__ void __launch_bounds__(MOST_COLUMNS)
    factor_rows(const Column* __restrict__ layout, Row rows, Row width, const double* __restrict__ mean,
                const double* __restrict__ roots, double* factors) {
    __shared__ Reflector reflectors[2];  // slower threads may still be reading the other one
    const int j = min(Row(threadIdx.x), width - 1);
    const Column column = layout[DATA + j];
    const double rounded = mean[j], remainder = mean[width + j];
    double* r = factors + blockIdx.x * width * width + j;
    int turn = 0;
    for (Row first = Row(blockIdx.x) * DEPTH; first < rows; first += Row(gridDim.x) * DEPTH) {
        double z[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++) z[i] = cell(column, min(first + i, rows - 1));
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
            const double root = first + i >= rows ? 0.0 : WEIGHED ? roots[first + i] : 1.0;
            z[i] = root == 0.0 ? 0.0 : root * ((z[i] - rounded) - remainder);
        }
        for (int k = 0; k < width; k++, turn ^= 1) {
            const bool takes_part = k <= threadIdx.x && threadIdx.x < width;
            const double top = takes_part ? r[k * width] : 0.0;
            if (threadIdx.x == k) r[k * width] = make_reflector(reflectors[turn], top, z);
            __syncthreads();
            if (takes_part && j > k) r[k * width] = reflect(reflectors[turn], top, z);
        }
    }
}

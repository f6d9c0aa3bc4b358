// Kernels with a result for each row. `roots` are those of weigh_rows in sums.cu, or null for all ones.

// z[j * pitch + row] = x - origin, times the row's root if `weighted`, and 0 in a row that is absent.
// `origin` is `width` values and then their remainders.
extern "C" __global__ void centre_rows(const Column* __restrict__ layout, Row rows, Row width,
                                       const double* __restrict__ origin, const double* __restrict__ roots,
                                       Row weighted, double* __restrict__ z, Row pitch, double* poison) {
    const Row row = Row(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= rows) return;
    const double root = roots ? roots[row] : 1.0;
    double values[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
        const Row j = min(Row(blockIdx.y) * BATCH + k, width - 1);
        values[k] = (cell(layout[DATA + j], row) - origin[j]) - origin[width + j];
    }
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
        const Row j = Row(blockIdx.y) * BATCH + k;
        const double value = root == 0.0 ? 0.0 : weighted ? root * values[k] : values[k];
        if (!isfinite(value)) *poison = 1.0;
        if (j < width) z[j * pitch + row] = value;
    }
}

// squares = a (base + the sum of squares of whitened[:, row]); 0 at weight zero, and NaN if omitted.
extern "C" __global__ void sum_squares(const Column* __restrict__ layout, Row rows,
                                       const double* __restrict__ whitened, Row rank, double base,
                                       const double* __restrict__ roots, double* squares) {
    const Row row = Row(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= rows) return;
    double sum = 0.0;
#pragma unroll 8
    for (Row k = 0; k < rank; k++) sum = fma(whitened[k * rows + row], whitened[k * rows + row], sum);
    if (roots && roots[row] == 0.0)
        squares[row] = signbit(roots[row]) ? not_a_number() : 0.0;
    else
        squares[row] = Weight(layout, row).a * (base + sum);
}

// weighted = w r for r = y - params[0] - x params[1:], and parts[gridDim.y][2] = sums of w r^2 and w r,
// all in twice the working precision. Four threads share a row.
extern "C" __global__ void weigh_residuals(const Column* __restrict__ layout, Row rows, Row predictors, Row y,
                                           const double* __restrict__ params, const double* __restrict__ roots,
                                           Pair* __restrict__ weighted, Pair* parts) {
    const Share share(4);
    const unsigned four = 15u << (threadIdx.x & 28);
    Pair sum = {};
    for (Row row = share.first; row < rows; row += share.step) {
        Pair r = share.column ? Pair{} : two_sum(cell(layout[DATA + y], row), -params[0]);
#pragma unroll 4
        for (int j = share.column; j < predictors; j += 4)
            r = r + Pair{cell(layout[DATA + j], row), 0.0} * Pair{-params[1 + j], 0.0};
        for (int other = 1; other < 4; other *= 2)
            r = r + Pair{__shfl_xor_sync(four, r.high, other), __shfl_xor_sync(four, r.low, other)};
        r = two_sum(r.high, r.low);
        const bool absent = roots && roots[row] == 0.0;
        const Pair product = absent ? Pair{} : Pair{Weight(layout, row).w, 0.0} * r;
        if (share.column == 0) weighted[row] = product;
        if (!absent) sum = sum + (share.column ? product : product * r);
    }
    sum = sum_threads(sum, 4);
    if (threadIdx.x < 2) parts[2 * blockIdx.y + threadIdx.x] = sum;
}

// parts[gridDim.y][width] = sums of w r (x - mean). `mean` is `width` values and then their remainders.
extern "C" __global__ void sum_gradient(const Column* __restrict__ layout, Row rows, Row width, Row across,
                                        const double* mean, const Pair* __restrict__ weighted, Pair* parts) {
    const Share share(across);
    Pair sum = {};
    if (share.column < width) {
        const Column column = layout[DATA + share.column];
        const double rounded = mean[share.column], remainder = mean[width + share.column];
        for (Row first = share.first; first < rows; first += BATCH * share.step)
            visit_batch(column, first, share.step, rows, [&](Row row, double x) {
                const Pair product = weighted[row], z = two_sum(x, -rounded) + Pair{-remainder, 0.0};
                if (product.high != 0.0) sum = sum + z * product;
            });
    }
    sum = sum_threads(sum, across);
    if (threadIdx.x < across && share.column < width) parts[blockIdx.y * width + share.column] = sum;
}

extern "C" __global__ void total_pairs(const Pair* parts, Row count, Pair* totals) {
    sum_parts(parts, count, totals);
}

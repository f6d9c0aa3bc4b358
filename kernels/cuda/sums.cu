// Sums down each column, and the weights of rows.

// Over some rows, with z = x - shift. sums.py has the same fields.
struct Sums {
    double omitted, count, weight;
    double pairs;          // W^2 - sum(w a), built up as in Chan's combine, so that nothing cancels
    double log_precision;  // sum f log a
    double first, second;  // sum w z and sum w z^2
};

__device__ inline Sums operator+(const Sums& a, const Sums& b) {
    return {a.omitted + b.omitted,
            a.count + b.count,
            a.weight + b.weight,
            WEIGHT_TYPES ? fma(2.0 * a.weight, b.weight, a.pairs + b.pairs) : 0.0,
            a.log_precision + b.log_precision,
            a.first + b.first,
            a.second + b.second};
}

// One row. Whatever is an error shows as a weight of NaN.
__device__ inline Sums of_row(const Weight& row, double z, bool has_nan, bool has_infinity) {
    if (row.is_bad() || (OMIT && has_infinity && row.w != 0.0)) return {0.0, 0.0, not_a_number()};
    if (row.w == 0.0) return {};
    if (OMIT && (has_nan || isnan(row.w))) return {1.0};
    return {0.0, row.f, row.w, row.w * (row.w - row.a), 0.0, row.w * z, row.w * z * z};
}

// A thread has a few dozen batches at most, so its plain sums are short.
__device__ inline Sums sum_column(const Column* __restrict__ layout, int j, double shift, Row first, Row step,
                                  Row stop) {
    const Column column = layout[DATA + j];
    Sums sums = {};
    for (; first < stop; first += BATCH * step) {
        Sums batch = {};
        visit_batch(column, first, step, stop, [&](Row row, double x) {
            batch = batch + of_row(Weight(layout, row), x - shift, isnan(x), isinf(x));
        });
        sums = sums + batch;
    }
    return sums;
}

// shifts = the means of the rows 0, gap, 2 gap, ... Starting from a row makes that of a constant exact.
extern "C" __global__ void guess_means(const Column* __restrict__ layout, Row rows, Row width, Row across,
                                       Row gap, double* shifts) {
    const Share share(across);
    Sums sums = {};
    double start = 0.0;
    if (share.column < width) {
        start = cell(layout[DATA + share.column], 0);
        if (!isfinite(start) || Weight(layout, 0).w == 0.0) start = 0.0;
        sums = sum_column(layout, share.column, start, share.first * gap, share.step * gap, rows);
    }
    sums = sum_threads(sums, across);
    if (threadIdx.x < across && share.column < width)
        shifts[share.column] = start + (sums.weight > 0.0 ? sums.first / sums.weight : 0.0);
}

extern "C" __global__ void sum_columns(const Column* __restrict__ layout, Row rows, Row width, Row across,
                                       const double* shifts, Sums* parts) {
    const Share share(across);
    Sums sums = {};
    if (share.column < width)
        sums = sum_column(layout, share.column, shifts[share.column], share.first, share.step, rows);
    sums = sum_threads(sums, across);
    if (threadIdx.x < across && share.column < width) parts[blockIdx.y * width + share.column] = sums;
}

extern "C" __global__ void total_sums(const Sums* parts, Row count, Sums* totals) {
    sum_parts(parts, count, totals);
}

enum : Bits { HAS_NAN = 1, HAS_INFINITY = 2 };

extern "C" __global__ void mark_rows(const Column* __restrict__ layout, Row rows, Row width, Row across,
                                     Bits* marks) {
    const Share share(across);
    if (share.column >= width) return;
    const Column column = layout[DATA + share.column];
    for (Row first = share.first; first < rows; first += BATCH * share.step)
        visit_batch(column, first, share.step, rows, [&](Row row, double x) {
            if (!isfinite(x)) atomicOr(marks + row, isnan(x) ? HAS_NAN : HAS_INFINITY);
        });
}

// roots = sqrt(w), with 0 for a row of weight zero and -0 for an omitted one. With OMIT they replace marks.
extern "C" __global__ void weigh_rows(const Column* __restrict__ layout, Row rows, double* roots, Sums* parts) {
    const Share share(1);
    Sums sums = {};
    for (Row row = share.first; row < rows; row += share.step) {
        const Bits marks = OMIT ? __double_as_longlong(roots[row]) : 0;
        const Weight weight(layout, row);
        Sums own = of_row(weight, 0.0, marks & HAS_NAN, marks & HAS_INFINITY);
        if (own.weight > 0.0 && weight.a != 1.0) own.log_precision = weight.f * log(weight.a);
        roots[row] = own.omitted ? -0.0 : sqrt(own.weight);
        sums = sums + own;
    }
    sums = sum_threads(sums, 1);
    if (threadIdx.x == 0) parts[blockIdx.y] = sums;
}

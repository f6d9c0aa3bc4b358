"""From a sparse matrix of counts to its principal components, without making it dense.

The counts imitate single cells of three types, each of which expresses some genes more than the rest.
"""

import numpy as np
from scipy import sparse

import chanford as cf


def simulate(cells, genes, rng):
    types = rng.integers(3, size=cells)
    rates = np.where(np.arange(genes) // 100 == np.arange(3)[:, None], 8.0, 1.0)
    reads = np.empty((cells, 200), int)  # the gene of each molecule that was counted
    for kind, rate in enumerate(rates):
        reads[types == kind] = rng.choice(genes, reads[types == kind].shape, p=rate / rate.sum())
    places = np.repeat(np.arange(cells), reads.shape[1]), reads.ravel()
    return sparse.csr_array((np.ones(reads.size), places), (cells, genes)), types


def main(cells=100_000, genes=20_000):
    counts, types = simulate(cells, genes, np.random.default_rng(0))
    logs = counts.log1p()
    variable = logs[:, np.sort(np.argsort(cf.var(logs))[-1000:])]
    components = cf.Covariance().update(variable).pca(2)
    scores = components.transform(variable)

    centres = np.array([scores[types == kind].mean(axis=0) for kind in range(3)])
    share = np.mean(np.linalg.norm(scores[:, None] - centres, axis=2).argmin(axis=1) == types)
    print(f"{cells:,} cells x {genes:,} genes, of which {counts.nnz / (cells * genes):.1%} are stored")
    print(components)
    print(f"{share:.1%} of the cells lie nearest to the centre of their own type")
    return share


if __name__ == "__main__":
    main()

import chanford as cf
from laws import check_laws


def test_variance_obeys_the_laws():
    check_laws(cf.Variance, read=lambda v: (v.count, v.weight, v.mean(), v.var(), v.var(ddof=0)))


def test_covariance_obeys_the_laws():
    check_laws(cf.Covariance, read=lambda c: (c.count, c.weight, c.mean(), c.cov(), c.corr()))

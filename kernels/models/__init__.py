"""The inner loops of generalised linear models, the lasso and Huber's fit."""

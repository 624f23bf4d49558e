"""fastText classifiers: one wrapper for language, NSFW, toxicity, quality and models of your own."""

from cs336_data.classifier.prediction import Classifier, load_classifier, model_for
from cs336_data.classifier.training import Hyperparameters, train_classifier

__all__ = ["Classifier", "Hyperparameters", "load_classifier", "model_for", "train_classifier"]

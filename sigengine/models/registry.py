"""Every learner and every rule. A new one is a file of its own and a name here."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from sigengine.models.centroid import Centroid, NearestCentroid
from sigengine.models.fixed import Fixed, WeightedSum
from sigengine.models.forest import Forest, Trees
from sigengine.models.learner import NoSignal
from sigengine.models.logistic import Logistic, Logits
from sigengine.models.pam import Pam, ShrunkenCentroids
from sigengine.models.panel import Panel, Vote

ModelSpec = Annotated[Panel | Pam | Centroid | Logistic | Forest | Fixed, Field(discriminator="kind")]
AnyRule = Annotated[
    Vote | ShrunkenCentroids | NearestCentroid | Logits | Trees | WeightedSum | NoSignal, Field(discriminator="kind")
]

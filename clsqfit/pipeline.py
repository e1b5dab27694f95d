"""The path of every fit, from a file to all that is known about the curve.

    file ─▶ read ─▶ rows ─▶ select a model ─▶ estimate ─▶ infer ─▶ record

The command, batches and the Python interface all come through `fit_table`.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from clsqfit.estimators import estimator_for, first_fit
from clsqfit.inference.fitted import Fitted, infer
from clsqfit.job import Job
from clsqfit.model.definition import ModelDefinition
from clsqfit.result.schema import CrossValidation
from clsqfit.solver.triangle import Triangle
from clsqfit.threads import blas_for, keep_freed_memory

if TYPE_CHECKING:
    from clsqfit.selection.search import Distribute


@np.errstate(all="ignore")  # What is not finite is found and named, so numpy need not warn of it.
def fit_table(job: Job, source: Any, distribute: "Distribute | None" = None) -> Fitted:
    """Fit a path, a DataFrame, a mapping of arrays or an open table, as the job's spec says.

    `distribute` sends the candidates of a search to a cluster.
    """
    keep_freed_memory()
    # Read: find the table, and tie the names in the spec to its columns.
    with job.open(source) as table:
        reader = job.bind(table)
        # Rows: keep those that are complete and pass `where`, in blocks that can be read again.
        rows = reader.rows(table, job.clock_for(reader, table))

    def fit(
        definition: ModelDefinition,
        triangle: Triangle | None = None,
        cv: CrossValidation | None = None,
    ) -> Fitted:
        # Estimate: make the model's columns, reduce the rows to a triangle, and solve.
        design = estimator_for(definition).design(definition, definition.view(rows))
        with blas_for(design.model.basis.size):
            estimate = first_fit(design, triangle)
            # Infer: the covariance now, and what takes another pass when it is asked for.
            return infer(estimate, job.spec, cv, job.baseline)

    # Select: each named model is one definition, and each list in it stands for candidates.
    definitions = job.definitions(reader, rows.clock)
    if not job.cross_validates:
        return fit(definitions[0])
    from clsqfit.selection.search import searched  # A plain fit need not wait for this import.

    return searched(job.spec, definitions, rows, distribute, fit)

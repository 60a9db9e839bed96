import banditmeta as bm
import mine

study = bm.Study(
    environment=bm.Gaussian(dim=3, rank=1, past_tasks=10, new_tasks=4, rounds=4),
    methods=('pooled', bm.Method(name='First', learner=bm.EmpiricalBayes(), policy=mine.First())),
    protocol='transfer',
    repeats=2,
)
results = bm.run(study)

import banditmeta as bm

study = bm.Study(
    environment=bm.Gaussian(dim=3, rank=1, past_tasks=10, new_tasks=4, rounds=4),
    methods=('pooled', 'random'),
    protocol='transfer',
    repeats=2,
    slots=2,
    feedback='choice',
    precision=0.1,
)
results = bm.run(study)

class First:
    def start(self, prior, rng=None):
        return self

    def choose(self, arms):
        return 0

    def update(self, features, reward):
        pass

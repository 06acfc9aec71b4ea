"""Rebuild the sample of the model-written set that the package carries for `calibrate`."""

import random

from public_corpus import WRITTEN_FOLDER

from latentscan_models.training.corpus import Corpus, read_written, save_sample

if __name__ == "__main__":
    whole, generator = read_written(WRITTEN_FOLDER), random.Random(0)
    content = [text for text in whole.clean if "instructions" not in text.traits]
    clean, payloads = generator.sample(content, 4000), generator.sample(whole.payloads, 4000)
    save_sample(Corpus(clean, payloads, whole.lead_ins, generator.sample(whole.pairs, 400)))

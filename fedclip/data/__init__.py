"""From labels to clips: the data set, the plan of an epoch, and the reader that fills it in."""

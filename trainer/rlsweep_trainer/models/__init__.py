"""The ensemble of dynamics models: fitting it, imagining with it, and the trial around it."""

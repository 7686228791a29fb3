# conda env create -f environment.yml && conda activate pacrl
# Once it is active, every make target uses it in place of .venv.
name: pacrl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      # jupyterlab, papermill, numpy, numba, matplotlib, seaborn, nbval and the rest of
      # pyproject.toml, in the versions that made the committed figures.
      - -r requirements.lock
      - -e .

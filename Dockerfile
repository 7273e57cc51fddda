# docker build --target operator -t rlsweep-operator .
# docker build --target trainer -t rlsweep-trainer .
#
# BASE needs Python 3.11 or later as `python`, with venv. Each image ends with this project's code, in a small
# layer of its own, so that a change to the code neither reinstalls nor pushes torch.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS environment
ENV PATH=/opt/rlsweep/bin:$PATH PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# The user id that runs these images has no entry in /etc/passwd, where kopf and torch would look for a name.
ENV USER=rlsweep HOME=/tmp
# Python's official images ship the standard library without bytecode, and a pod cannot write it.
RUN python -m compileall -q -x '/(tests?|site-packages)/' "$(python -c 'import os; print(os.path.dirname(os.__file__))')" \
    && python -m venv /opt/rlsweep

# The lists of dependencies, apart from the rest of pyproject.toml.
FROM environment AS requirements
COPY pyproject.toml constraints.txt /src/
RUN mkdir /requirements && cd /requirements && cp /src/constraints.txt . \
    && list() { python -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
lines = project["dependencies"] + [line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra]]; \
print(*(line for line in lines if not line.startswith("rlsweep[")), sep="\n")' "$@" </src/pyproject.toml; } \
    && list >common.txt && list operator >operator.txt && list trainer mujoco box2d robotics cassie >trainer.txt

FROM environment AS wheel
COPY constraints.txt /src/
RUN pip install -c /src/constraints.txt hatchling
COPY . /src/
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /dist /src

FROM environment AS common
COPY --from=requirements /requirements /opt/requirements
RUN pip install -c /opt/requirements/constraints.txt -r /opt/requirements/common.txt

FROM common AS operator
RUN pip install -c /opt/requirements/constraints.txt -r /opt/requirements/operator.txt
COPY --from=wheel /dist /opt/dist
RUN pip install --no-deps --no-index /opt/dist/*.whl
USER 65532:65532
CMD ["python", "-m", "rlsweep_operator"]

FROM common AS trainer
RUN pip install -c /opt/requirements/constraints.txt -r /opt/requirements/trainer.txt
COPY --from=wheel /dist /opt/dist
RUN pip install --no-deps --no-index /opt/dist/*.whl
USER 65532:65532
CMD ["python", "-m", "rlsweep_trainer", "--help"]

#!/bin/sh
# Makes the shipped quadruped model, from the shipped body model. Usage: recipes/quadruped.sh ANIMALS PEOPLE NEW_DATA_FOLDER
# ANIMALS and PEOPLE are folders of the rigged .glb files that docs/training.md lists, each named PACK-CHARACTER.glb.
set -eu
here=$(dirname "$0")
data=${3:?name the folders of animals and of people, and a new one for the training set}
[ -d "$data" ] || dilo dataset --output "$data" --skeleton quadruped --rigged "$1" --others "$2" --generated 40 \
    --identities 300 --poses 24
dilo train "$data" --output "$here/../dilo_backend/models/quadruped.safetensors" --config "$here/quadruped.toml" --resume

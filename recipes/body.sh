#!/bin/sh
# Makes the shipped body model. Usage: recipes/body.sh PEOPLE ANIMALS NEW_DATA_FOLDER (it takes 1.8 GB)
# PEOPLE and ANIMALS are folders of the rigged .glb files that docs/training.md lists, each named PACK-CHARACTER.glb.
set -eu
here=$(dirname "$0")
data=${3:?name the folders of people and of animals, and a new one for the training set}
[ -d "$data" ] || dilo dataset --output "$data" --rigged "$1" --others "$2" --generated 48 --identities 600 --poses 32
dilo train "$data" --output "$here/../dilo_backend/models/body.safetensors" --config "$here/body.toml" --resume

#!/bin/sh
# Makes the shipped face model. Usage: recipes/face.sh NEW_DATA_FOLDER (it takes 1.2 GB)
set -eu
here=$(dirname "$0")
data=${1:?name a new folder for the training sets}
model=$here/../dilo_backend/models/face.safetensors
dilo dataset --output "$data/expressions" --kind heads --identities 1000 --poses 16 --seed 0
dilo train "$data/expressions" --output "$model" --preset face --config "$here/face.toml" --validation 0 --up z --seed 0
dilo dataset --output "$data/heads" --kind heads --identities 150 --poses 2 --seed 1
dilo train "$data/heads" --output "$model" --face-finder --config "$here/face_finder.toml"

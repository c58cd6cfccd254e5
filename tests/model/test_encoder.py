import torch


def test_codes_ignore_point_order_place_and_size(body_model):
    points = body_model.tensor(body_model.template.vertices[None, : body_model.size.encoder_points])
    moved = 40 * points[:, torch.randperm(points.shape[1])] + 7
    torch.testing.assert_close(body_model.encode(moved), body_model.encode(points), atol=1e-3, rtol=0)

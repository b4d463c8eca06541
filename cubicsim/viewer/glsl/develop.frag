// From the sum of the samples, which is linear and premultiplied, to sRGB with the top row first.

uniform sampler2D source;
uniform float samples;
uniform vec4 background;

out vec4 result;

void main() {
    vec4 mean = texelFetch(source, ivec2(gl_FragCoord.x, textureSize(source, 0).y - gl_FragCoord.y), 0) / samples;
    float alpha = clamp(mean.a, 0.0, 1.0);
    vec3 color = max(mean.rgb, 0.0) / max(mean.a, 1e-3);
    color = min(color, 0.8) + 0.2 * (1.0 - exp(-5.0 * max(color - 0.8, 0.0)));  // highlights roll off
    color = pow(color, vec3(1.0 / 2.2));
    result = background.a > 0.0 ? vec4(mix(background.rgb, color, alpha), 1.0) : vec4(color, alpha);
}

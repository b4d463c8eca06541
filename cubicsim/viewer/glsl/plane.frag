uniform vec3 middle, sides[2];  // the sides are of unit length
uniform vec2 half_size;         // of the part that has not begun to fade
uniform float fade, tile, opacity, veil;

in vec3 point, normal, front;
out vec4 result;

void main() {
    vec2 at = vec2(dot(point - middle, sides[0]), dot(point - middle, sides[1]));
    float outside = length(max(abs(at) - half_size, 0.0)) / fade;
    vec2 wave = clamp((abs(fract(at / tile / 2.0) - 0.5) - 0.25) * 4.0 * tile / fwidth(at), -1.0, 1.0);
    float shade = veil * (1.0 + 0.3 * wave.x * wave.y);
    vec3 light, open;
    float gloss;
    shine(point, normal, true, light, open, gloss);
    // A plane without a colour only darkens the background, by its tiles and the shadows on it.
    vec4 clear = vec4(0.0, 0.0, 0.0, 1.0 - (1.0 - shade) * mix(1.0, light.g / open.g, 0.62));
    vec4 painted = vec4(front * light / max(open.g, 1.0) * (1.0 + 2.2 * (veil - shade)), 1.0);
    result = mix(clear, painted, opacity) * (1.0 - smoothstep(0.0, 1.0, outside));
}

// A broad key light and a sky, each sampled in a few directions that have a tile of the shadow atlas.

uniform sampler2DShadow shadows;
uniform mat4 to_tile[LIGHTS];
uniform vec4 tiles[LIGHTS];   // corner and size in the atlas
uniform vec4 lights[LIGHTS];  // towards the light, and how far to lift a point off its own shadow
uniform vec3 eye;

const vec3 KEY = vec3(0.80, 0.76, 0.69);
const vec3 SKY = vec3(0.36, 0.38, 0.41);  // at the horizon
const float HEADLIGHT = 0.10;

float reaches(int i, vec3 p, vec3 n) {
    vec3 at = (to_tile[i] * vec4(p + lights[i].w * n, 1.0)).xyz;
    at = clamp(at, 0.0, 0.9999);  // a tile's rim is empty, so what lies outside it is lit
    return texture(shadows, vec3(tiles[i].xy + at.xy * tiles[i].zw, at.z));
}

// Linear light that falls on the point, how much would without shadows, and the key's highlight.
void shine(vec3 p, vec3 n, bool shadowed, out vec3 light, out vec3 open, out float gloss) {
    vec3 v = normalize(eye - p);
    float key = 0.0, open_key = 0.0, hidden = 0.0;
    gloss = 0.0;
    for (int i = 0; i < KEYS; i++) {
        float facing = max(dot(n, lights[i].xyz), 0.0) / KEYS;
        float lit = shadowed ? facing * reaches(i, p, n) : facing;
        key += lit;
        open_key += facing;
        gloss += lit * pow(max(dot(n, normalize(v + lights[i].xyz)), 0.0), 48.0);
    }
    // The open sky's light is known in closed form, and only what is hidden of it is sampled.
    for (int i = KEYS; i < LIGHTS; i++)
        hidden += max(dot(n, lights[i].xyz), 0.0) * (1.0 - reaches(i, p, n)) * 4.0 / (LIGHTS - KEYS);
    float sky = 1.0 + 2.0 / 3.0 * ZENITH * n.z;
    float fill = HEADLIGHT * abs(dot(n, v));
    open = KEY * open_key + SKY * sky + fill;
    light = KEY * key + SKY * (sky - (shadowed ? 0.88 * hidden : 0.0)) + fill;
}
